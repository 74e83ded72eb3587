"""Keep the manual's copied examples and generated references current, so that its pages read as plain files.

A page asks for a block with one of these comments, and ends it with `<!-- end -->`:

    <!-- copy: examples/proxy/two_clusters.py -->
    <!-- reference: dagrun_proxy.hooks.airflow_api.AirflowApiHook request close -->

Names after a class are the methods to list. With `--check`, nothing is written, and a stale page is an error.
"""

import functools
import re
import sys
from pathlib import Path

import griffe

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(<!-- (copy|reference): (.+?) -->\n).*?^(<!-- end -->)$", re.MULTILINE | re.DOTALL)
LANGUAGES = {".py": "python", ".sql": "sql", ".toml": "toml"}
TABLES = {"parameters": "Argument", "attributes": "Field"}
LONGEST_SIGNATURE = 100


def main() -> int:
    is_check = "--check" in sys.argv
    stale = []
    for page in [*ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README*.md"), ROOT / "README.md"]:
        text = page.read_text()
        current = BLOCK.sub(refreshed, text)
        if current == text:
            continue
        stale.append(page.relative_to(ROOT))
        if not is_check:
            page.write_text(current)

    for page in stale:
        print(f"{page} is out of date: run ./nox -s refresh_docs" if is_check else f"Refreshed {page}")
    return 1 if stale and is_check else 0


def refreshed(block: re.Match[str]) -> str:
    opening, kind, subject, closing = block.groups()
    content = copy_of(ROOT / subject) if kind == "copy" else reference_to(*subject.split())
    return f"{opening}\n{content}\n\n{closing}"


def copy_of(file: Path) -> str:
    return f"```{LANGUAGES[file.suffix]}\n{file.read_text()}```"


def reference_to(path: str, *methods: str) -> str:
    package, _, inner_path = path.partition(".")
    subject = load(package)[inner_path]
    if subject.is_module:
        exported = [subject[str(name)] for name in subject.exports]
        return "\n\n".join(entry(member, "###") for member in exported)
    return "\n\n".join([entry(subject, "###"), *(entry(subject[name], "####") for name in methods)])


@functools.cache
def load(package: str) -> griffe.Module:
    sources = list(ROOT.glob("packages/*/src"))
    return griffe.load(package, search_paths=sources, docstring_parser="google", allow_inspection=False)


def entry(subject: griffe.Object, heading: str) -> str:
    parts = [f"{heading} `{subject.name}`"]
    if subject.parent.is_module:
        parts.append(f"In `{subject.parent.path}`.")
    if signature := signature_of(subject):
        parts.append(f"```python\n{signature}\n```")
    if subject.docstring:
        parts += map(section_text, subject.docstring.parse(warnings=False))
    return "\n\n".join(parts).replace("```", "\0").replace("``", "`").replace("\0", "```")


def signature_of(subject: griffe.Object) -> str | None:
    if not (subject.is_function or "__init__" in subject.members):
        return None
    arguments = []
    for parameter in subject.parameters:
        if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in arguments:
            arguments.append("*")
        if parameter.name != "self":
            arguments.append(argument_text(parameter))

    on_one_line = f"{subject.name}({', '.join(arguments)})"
    if len(on_one_line) <= LONGEST_SIGNATURE:
        return on_one_line
    return f"{subject.name}(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def argument_text(parameter: griffe.Parameter) -> str:
    if parameter.kind is griffe.ParameterKind.var_keyword:
        return f"**{parameter.name}"
    if parameter.default is None:
        return parameter.name
    return f"{parameter.name}={parameter.default}"


def section_text(section: griffe.DocstringSection) -> str:
    kind = section.kind.value
    if kind in TABLES:
        rows = [f"| `{item.name}` | {one_line(item.description)} |" for item in section.value]
        return "\n".join([f"| {TABLES[kind]} | Meaning |", "|---|---|", *rows])
    if kind == "returns":
        return "Returns: " + " ".join(one_line(item.description) for item in section.value)
    if kind == "raises":
        return "\n\n".join(f"Raises `{item.annotation}`: {one_line(item.description)}" for item in section.value)
    return str(section.value)


def one_line(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    sys.exit(main())
