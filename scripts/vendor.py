"""Copies the memory page's libraries, with their licences, from npm. Change a version here to upgrade."""

import json
import subprocess
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "services/everwas_services/web/static/vendor"
PACKAGES = ["force-graph@1.52.1", "preact@11.3.0", "htm@3.1.1"]
FILES = {
    "force-graph.js": "force-graph/dist/force-graph.min.js",
    "preact.js": "preact/dist/preact.mjs",
    "hooks.js": "preact/hooks/dist/hooks.mjs",
    "htm.js": "htm/dist/htm.mjs",
}


def licence(package: Path) -> str:
    """force-graph's one file holds its dependencies too, so theirs are all kept."""
    about = json.loads((package / "package.json").read_bytes())
    texts = [each.read_text("utf-8").strip() for each in sorted(package.glob("[Ll][Ii][Cc][Ee][Nn][CcSs][Ee]*"))]
    return "\n\n".join([f"== {about['name']} {about['version']} ({about['license']})", *texts])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "install", "--prefix", folder, "--ignore-scripts", "--silent", *PACKAGES], check=True)
        modules = Path(folder, "node_modules")
        for name, source in FILES.items():
            code = (modules / source).read_text("utf-8").split("//# sourceMappingURL")[0]
            # An import map would have to be inline, which the page's content security policy forbids.
            (VENDOR / name).write_text(code.replace('from"preact"', 'from"./preact.js"'), "utf-8")
        packages = sorted(each.parent for pattern in ("*", "@*/*") for each in modules.glob(f"{pattern}/package.json"))
        (VENDOR / "LICENSES.txt").write_text("\n\n\n".join(map(licence, packages)) + "\n", "utf-8")


if __name__ == "__main__":
    main()
