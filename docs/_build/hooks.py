"""Brings the files that the manual links to, outside docs/, into the site."""

import os
import re
from pathlib import Path

from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parent.parent
PAGES = {DOCS.parent / "README.md": "index.md", DOCS.parent / "CHANGELOG.md": "changelog.md"}
#: The file that a Markdown link points to, without its anchor. A URL has a colon.
LINK = re.compile(r"(?<=\]\()[^():#\s]+(?=[)#])")
#: Pickles name `nestnet._blank`, so the manual does too.
PRIVATE = re.compile(r"nestnet\._(?!_|blank)\w+")


def on_files(files, config):
    """Adds the README, the changelog and any source file that a page links to, as plain text."""

    def relink(source, page):
        def place(link):
            target = (source.parent / link[0]).resolve()
            if target.is_relative_to(DOCS) or not target.is_file():
                name = os.path.relpath(target, DOCS)
            elif (name := PAGES.get(target)) is None:
                name = f"source/{target.relative_to(DOCS.parent).as_posix()}.txt"
                if name not in files.src_uris:
                    files.append(File.generated(config, name, abs_src_path=str(target)))
            return Path(os.path.relpath(name, Path(page).parent)).as_posix()

        return LINK.sub(place, source.read_text(encoding="utf-8"))

    for page in files.documentation_pages():
        page.content_string = relink(Path(page.abs_src_path), page.src_uri)
    for source, name in PAGES.items():
        files.append(File.generated(config, name, content=relink(source, name)))


def on_post_page(output, page, config):
    if private := PRIVATE.search(output):
        raise PluginError(f"{page.file.src_uri} names the private module {private[0]}.")
