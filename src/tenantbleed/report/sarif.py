"""report.sarif: SARIF 2.1.0, with what GitHub code scanning asks for."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tenantbleed.model.report import Finding, Report
from tenantbleed.report import words
from tenantbleed.report.lanes import diagram_of, in_lines
from tenantbleed.report.words import plain

_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}
# Each lies inside the band that code scanning shows under the same name.
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}
_LONGEST_DESCRIPTION = 1024


def render_sarif(report: Report, plan_path: Path | None = None) -> bytes:
    """Results point at the plan: a running service has no line of source, and an alert needs a file."""
    rules: dict[str, dict[str, Any]] = {}
    for finding in report.findings:
        rules.setdefault(_rule_id(finding), _rule(finding))
    order, uri = {name: place for place, name in enumerate(rules)}, _uri(plan_path)
    driver = {"name": "tenantbleed", "version": plain(report.tool_version), "rules": list(rules.values())}
    run = {
        "tool": {"driver": driver},
        "invocations": [_invocation(report)],
        "results": [_result(finding, order[_rule_id(finding)], uri) for finding in report.findings],
        "properties": {"verdict": report.verdict, "seed": str(report.seed)},
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2).encode() + b"\n"


def _uri(plan_path: Path | None) -> str:
    if plan_path is None:
        return "report.json"
    try:
        path = plan_path.resolve().relative_to(Path.cwd().resolve())
    except (ValueError, OSError):
        path = Path(plan_path.name)
    return quote(path.as_posix(), errors="surrogateescape")


def _message(*lines: str) -> dict[str, str]:
    """In a SARIF message, brackets make a link and braces a placeholder."""
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", "\n".join(map(plain, lines)))
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", text)}


def _rule_id(finding: Finding) -> str:
    """A leak beside accepted ones gets a rule of its own, or its alert would inherit their dismissal.

    GitHub tells alerts apart by their rule and their line of source, and reads no fingerprint of ours.
    """
    fresh = [op for op in finding.ops if op not in finding.known_ops] if finding.known_ops else []
    return plain("+".join([finding.fingerprint, *fresh]))


def _rule(finding: Finding) -> dict[str, Any]:
    title = plain(words.title(finding))[:_LONGEST_DESCRIPTION]
    advice = "\n".join(plain(f"{label}: {text}") for label, text in words.diagnosis(finding))
    return {
        "id": _rule_id(finding),
        "name": "".join(word.title() for word in re.findall("[a-zA-Z0-9]+", finding.fingerprint))[:255],
        "shortDescription": {"text": title},
        "fullDescription": {"text": plain(finding.expected)[:_LONGEST_DESCRIPTION] or title},
        "help": {"text": advice or title},
        "defaultConfiguration": {"level": _LEVELS[finding.severity]},
        "properties": {"tags": ["security", "isolation"], "security-severity": _SCORES[finding.severity]},
    }


def _result(finding: Finding, rule: int, uri: str) -> dict[str, Any]:
    diagram, request = diagram_of(finding), words.request_lines(finding)
    digest = hashlib.sha256(_rule_id(finding).replace("+", " ").encode()).hexdigest()
    region = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1}
    result = {
        "ruleId": _rule_id(finding),
        "ruleIndex": rule,
        "level": _LEVELS[finding.severity],
        "message": _message(
            f"{words.title(finding).rstrip('.')}.",
            *(f"{label}: {text}" for label, text in words.facts(finding)),
            *(["Request:", *request] if request else ()),
            *(in_lines(diagram) if diagram else ()),
            *([f"The same defect as: {finding.same_as}"] if finding.same_as else ()),
            *([f"Replay file: {finding.replay}"] if finding.replay else ()),
        ),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
        "partialFingerprints": {"tenantbleed/v1": digest},
        "occurrenceCount": max(finding.count, 1),
        "suppressions": [],
    }
    if finding.known is not None:
        reason = plain(finding.known)
        result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": reason}]
    return result


def _invocation(report: Report) -> dict[str, Any]:
    """A run that proved nothing must not read as one that found nothing."""
    conclusive = report.complete and report.verdict in ("PASS", "FAIL")
    notes = [
        *([] if conclusive else [("error", f"{report.verdict}: {words.headline(report)}")]),
        *(("note" if conclusive else "error", reason) for reason in report.reasons),
        *(("warning", warning) for warning in report.warnings),
        *([("error", f"Try this: {report.advice}")] if report.advice else []),
    ]
    return {
        "executionSuccessful": conclusive,
        "exitCode": report.exit_code,
        "toolExecutionNotifications": [{"level": level, "message": _message(text)} for level, text in notes],
    }
