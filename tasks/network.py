"""What the deployments show together."""

from shiftaudit.audit.sites.network import analyse_network
from shiftaudit.config.windows import get_current_time
from shiftaudit.monitoring.pooling import Site
from shiftaudit.monitoring.sequential_monitor import SequentialMonitor
from shiftaudit.records.monitoring import Network
from shiftaudit.storage.cache import StepCache
from shiftaudit.storage.code_version import get_code_version
from shiftaudit.storage.fingerprint import compute_fingerprint
from shiftaudit.storage.history import Overview
from shiftaudit.storage.workspace import Workspace


def save_for_network(workspace: Workspace, audit_id: str, found: SequentialMonitor) -> str:
    """Daily counts are too small for a record, so they stay in the private cache. Returns their key there."""
    StepCache(workspace.get_private_directory("cache")).save(
        _get_cache_key(audit_id), Site(found.likelihood_ratios, found.result.episodes)
    )
    return _get_cache_key(audit_id)


def _get_cache_key(audit_id: str) -> str:
    return compute_fingerprint(["network", audit_id, get_code_version()])


def monitor_network(workspace: Workspace) -> Network:
    """Watch the deployments that share a model together."""
    overview, store = Overview(workspace, get_current_time()), StepCache(workspace.get_private_directory("cache"))
    latest = {
        name: audit
        for name in workspace.get_deployments()
        if (audit := overview.get_digest(name).latest) and audit.routine
    }
    watched = {name: site for name, audit in latest.items() for site in store.load(_get_cache_key(audit.id))}
    return analyse_network(latest, watched)
