"""The views of a time series: each scores one aspect of a row's last 1 to 512 rows."""
