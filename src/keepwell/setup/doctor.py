"""Every check of an installation. One that fails does not stop the others."""

import platform
import sqlite3
from typing import Literal, TypedDict

from keepwell import __version__
from keepwell.config import config_file, load_settings
from keepwell.errors import KeepwellError
from keepwell.setup.client_checks import check_clients
from keepwell.setup.findings import Finding, ok, problem
from keepwell.setup.store_checks import check_models, check_store
from keepwell.setup.sync_checks import check_sync


class Diagnosis(TypedDict):
    status: Literal["ok", "problems"]
    checks: list[Finding]


async def diagnose(store: str | None, namespace: str | None) -> Diagnosis:
    versions = f"Keepwell {__version__}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    findings, settings = [ok("versions", versions)], None
    try:
        settings = load_settings(store=store, namespace=namespace)
        models, fingerprint = await check_models(settings)
    except KeepwellError as error:
        findings.append(problem("settings", str(error), f"Correct it in the environment or in {config_file()}."))
    else:
        source = f"{config_file()}{'' if config_file().exists() else ' (absent)'}"
        findings.append(ok("settings", f"Namespace {settings.namespace}; file {source}"))
        of_store = await check_store(settings, fingerprint)
        is_sound = all(finding["state"] != "problem" for finding in of_store)
        findings += of_store + await check_sync(settings, is_store_sound=is_sound) + models
    findings += check_clients(settings)
    has_problems = any(finding["state"] == "problem" for finding in findings)
    return {"status": "problems" if has_problems else "ok", "checks": findings}
