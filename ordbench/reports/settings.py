"""What a sweep file says under `report`."""

from pydantic import Field

from ordbench.settings import Settings


class ReportSettings(Settings):
    baseline: str | None = Field(None, coerce_numbers_to_str=True)
