"""Fetches the two inputs that a wheel's name depends on, so that the plan can be final."""

from .. import plan as planning
from ..provision import download, kits, locks, origin
from ..provision.host import Host
from ..spec.options import Options
from ..system.cache import Cache
from ..system.errors import UnreachableError


def settle(options: Options, host: Host, *, dry_run: bool = False) -> planning.Plan:
    """A dry run only asks whether TensorRT could be had, and does not write to the cache."""
    if options.ort_ref and not dry_run:
        origin.export(options.ort_ref, Cache.locate(offline=options.offline))
    plan = planning.make(options, host)
    kit = plan.inputs.get("tensorrt")
    if isinstance(kit, str) and not kits.present(kit, plan.cache):
        try:
            download.probe(locks.read(kit).downloads[0])
            if not (dry_run or plan.problems):
                kits.provide(kit, plan.cache)
        except UnreachableError as error:
            return planning.lacking_tensorrt(plan, str(error))
    return plan
