"""`nox -s image`."""

from ..spec import options, targets
from ..system.cache import Cache
from .container import make_image


def main(argv: list[str]) -> int:
    parser = options.Parser("image", "Make the image that plain `cibuildwheel` runs.")
    parser.add_argument("--target", default=targets.all_targets()[0].name)
    parser.add_argument("--python", type=options.python_version)
    parsed = parser.parse_args(argv)
    target = targets.to_build(parsed.target)
    make_image(target, parsed.python or target.python, Cache.locate())
    return 0
