# Runs as it stands on generated prices. For your own file: ocsvm run panel data.path=stocks.csv
title: The market's day, and each name against the market
seed: 0

# A market with 10 shocks, and 20 tickers that follow it and have 10 shocks of their own between
# them. T01 lists late, T02 is delisted, and T03 has a halt.
synthetic:
  prices: {days: 1500, tickers: 20, shocks: 10, shock_free_days: 300}

# From five tickers on, data.tickers is market.
threshold: {rate: 0.01}
