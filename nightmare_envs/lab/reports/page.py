"""Self-contained HTML reports, with their figures and videos also saved as files."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from nightmare_envs.lab.runs.store import write_file


@dataclass(frozen=True)
class Media:
    """A `.png` or an `.mp4`."""

    file_name: str
    content: bytes
    caption: str

    @property
    def is_video(self) -> bool:
        return self.file_name.endswith(".mp4")

    @property
    def uri(self) -> str:
        return f"data:{'video/mp4' if self.is_video else 'image/png'};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Table:
    head: list[str]
    rows: list[list[str]]
    note: str = ""


@dataclass
class Section:
    title: str
    text: list[str] = field(default_factory=list)
    media: list[Media] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    claim: str = ""
    verdict: str = ""
    holds: bool = False
    code: str = ""


def failure_sections(failed: dict[str, str]) -> list[Section]:
    return [Section(f"Failed: {label}", code=text) for label, text in failed.items()]


def write_page(folder: Path, title: str, lead: str, sections: list[Section]) -> Path:
    for media in (media for section in sections for media in section.media):
        write_file(folder / "media" / media.file_name, media.content)
    templates = jinja2.Environment(loader=jinja2.PackageLoader(str(__package__), ""), autoescape=True)
    page = templates.get_template("page.html").render(title=title, lead=lead, sections=sections)
    write_file(folder / "report.html", page.encode())
    return folder / "report.html"
