"""Putting a report together from the audit trail and, for selection labels, an eval's JSON report."""

import asyncio
import json
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, NonNegativeInt, ValidationError, model_validator

from surecall.api.errors import InvalidMessage
from surecall.base_models import describe
from surecall.journal.audit import Selection
from surecall.quality import stages
from surecall.quality.figures import Report, Source
from surecall.store.database import Database

MAX_EVAL_REPORT_BYTES = 200_000_000


class _Selections(BaseModel):
    agent: str
    tool: str | None
    version: str | None
    labelled: NonNegativeInt
    right: NonNegativeInt

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.right > self.labelled:
            raise ValueError("more are right than are labelled")
        return self


class _Model(BaseModel):
    stand_in: bool
    label: str


class _EvalReport(BaseModel):
    format: Literal["surecall-eval/1"]
    model: _Model
    selections: list[_Selections]


async def report(
    database: Database,
    tenant: str | None,
    agent: str | None,
    since: datetime,
    until: datetime,
    evals: Path | None,
) -> Report:
    measures = stages.Measures()
    evaluated = await asyncio.to_thread(_read, evals) if evals else None
    if evaluated:
        source: Source = "stand_in" if evaluated.model.stand_in else "gemini"
        for it in evaluated.selections:
            if agent in (None, it.agent):
                measures.add_evaluated(it.agent, source, (it.tool, it.version), it.right, it.labelled)
    async for each in _tenants(database, tenant):
        selection, last = Selection(each, since, until, agent, events=("turn",)), None
        while last := await database.read(measures.add_page, selection, last):
            pass
    label = evaluated.model.label if evaluated else None
    return Report(tenant=tenant, since=since, until=until, evals=label, agents=measures.figures())


async def _tenants(database: Database, only: str | None) -> AsyncIterator[str]:
    tenant = only or await database.read(stages.next_tenant, "")
    while tenant:
        yield tenant
        tenant = None if only else await database.read(stages.next_tenant, tenant)


def _read(path: Path) -> _EvalReport:
    path = path.expanduser()
    try:
        if path.stat().st_size <= MAX_EVAL_REPORT_BYTES:
            return _EvalReport.model_validate(json.loads(path.read_bytes()))
        cause = f"it is larger than {MAX_EVAL_REPORT_BYTES // 10**6} MB"
    except OSError as error:
        cause = str(error.strerror)
    except ValidationError as error:
        cause = describe(error)
    except (ValueError, RecursionError) as error:
        cause = f"it is not JSON: {error}"
    raise InvalidMessage(f"Cannot use {path} ({cause}). Give a file from `surecall eval --report-json`.")
