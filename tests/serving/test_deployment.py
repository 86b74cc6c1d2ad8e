"""The manual's alerting rules and systemd unit, and the metrics file, under the real tools."""

import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

PAGE = (Path(__file__).parents[2] / "docs" / "alerts.md").read_text()


def get_code_block(language):
    (block,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return block


def run_tool(*command, **options):
    if shutil.which(command[0]) is None:
        pytest.skip(f"{command[0]} is not installed")
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stderr


def test_metrics_pass_promtool_and_fire_the_manuals_rules(readings, ocsvm, monkeypatch):
    content = readings[:120].write_csv().encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    ocsvm("watch m - --metrics m.prom")
    text = Path("m.prom").read_text()
    run_tool("promtool", "check", "metrics", input=text)
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    assert {sample.name for sample in samples} == set(re.findall(r"`(ocsvm_\w+)`", PAGE))
    series = []
    for sample in samples:
        labels = ",".join(f'{key}="{value}"' for key, value in sample.labels.items() if value)
        value = 0 if "timestamp" in sample.name else sample.value  # promtool's clock starts at 0
        series.append({"series": f"{sample.name}{{{labels}}}", "values": f"{value}+0x10"})
    anomaly = {
        "exp_labels": {"model": "m", "kind": "anomaly"},
        "exp_annotations": {"summary": "anomaly in m "},
    }
    cases = [
        {"eval_time": "1m", "alertname": "OcsvmAlertOpen", "exp_alerts": [anomaly]},
        {"eval_time": "1m", "alertname": "OcsvmWatchStopped", "exp_alerts": []},
        {
            "eval_time": "9m",
            "alertname": "OcsvmWatchStopped",
            "exp_alerts": [{"exp_labels": {"model": "m"}}],
        },
    ]
    test = {"interval": "1m", "input_series": series, "alert_rule_test": cases}
    Path("rules.yaml").write_text(get_code_block("yaml"))
    Path("test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    run_tool("promtool", "check", "rules", "rules.yaml")
    run_tool("promtool", "test", "rules", "test.yaml")


def test_manuals_unit_passes_systemd_analyze(tmp_path):
    path = tmp_path / "ocsvm.service"
    path.write_text(get_code_block("ini").replace("/usr/local/bin/ocsvm", sys.executable))
    assert path.name not in run_tool("systemd-analyze", "verify", str(path))
