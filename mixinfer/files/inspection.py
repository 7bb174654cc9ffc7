"""What a workspace, archive or datacard holds, as data and as text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mixinfer.files.patches import choose, documents, find_patch, workspaces
from mixinfer.files.workspace import model_of
from mixinfer.models.controls import control_channels
from mixinfer.models.published import PublishedModel
from mixinfer.support.display import columns, paragraph
from mixinfer.support.saving import PathLike


def contents(model: PublishedModel) -> dict[str, Any]:
    """Channels with their samples' yields, and parameters with their priors."""
    core, observed, yields = model.core, model.stated_counts(), model.sample_yields()
    control = control_channels(core) if model.has_signal else []
    channels = {
        channel.name: {
            "bins": len(channel.bins),
            "control": channel.name in control,
            "observed": observed[channel.name].tolist() if observed else None,
            "samples": {
                each.name: {"signal": each.signal, "yields": yields[channel.name][each.name].tolist()}
                for each in channel.components
            },
        }
        for channel in core.channels
    }
    record = model.record(core, None)
    return {
        "poi": model.poi,
        "channels": channels,
        "parameters": dict(sorted(record.nuisances.items())),
        "fixed": dict(record.fixed),
        "groups": {
            name: list(dict.fromkeys(row.partition("[")[0] for row in rows)) for name, rows in model.groups.items()
        },
        "notes": list(record.messages),
    }


def open_archive(
    path: PathLike,
    region: str | None,
    patchset: str | None,
    patch: str | None,
    measurement: str | None,
    poi: str | None,
) -> tuple[PublishedModel | None, dict[str, Any]]:
    """The model, if the choice is clear, with no patch unless one is named; and the workspaces with their patches."""
    found = documents(path)
    several = region is None and len(every := workspaces(found)) > 1
    chosen = [choose(found, name, patchset) for name in ([each.name for each in every] if several else [region])]
    listing = {
        workspace.name: [{"name": each.name, "values": list(each.values), "file": each.file} for each in patches]
        for workspace, patches in chosen
    }
    if several:
        return None, {"workspaces": listing}
    ((workspace, patches),) = chosen
    model = model_of(workspace.content, find_patch(patches, patch) if patch else None, measurement, poi)[0]
    return model, {"workspaces": listing}


def as_text(held: Mapping[str, Any]) -> str:
    blocks: list[str] = []
    rows: list[tuple[str, ...]]
    for name, channel in held.get("channels", {}).items():
        totals = {sample: sum(each["yields"]) for sample, each in channel["samples"].items()}
        signals = {sample for sample, each in channel["samples"].items() if each["signal"]}
        rows = [(sample, f"{total:.5g}", "signal" * (sample in signals)) for sample, total in totals.items()]
        rows.append(("All backgrounds", f"{sum(totals[each] for each in totals if each not in signals):.5g}", ""))
        rows.append(("Observed", f"{sum(channel['observed']):.10g}" if channel["observed"] else "not given", ""))
        title = f"Channel {name}: {channel['bins']} bin{'s' * (channel['bins'] > 1)}"
        blocks.append(f"{title}{', a control channel' * channel['control']}\n{columns(rows)}")
    if "poi" in held:
        rows = [(held["poi"], "the parameter of interest, called mu"), *held["parameters"].items()]
        rows += [(name, f"fixed at {value}") for name, value in held["fixed"].items()]
        blocks.append(f"Parameters and their priors\n{columns(rows)}")
        blocks += [paragraph(f"Group {name}: {', '.join(members)}") for name, members in held["groups"].items()]
    for name, patches in held.get("workspaces", {}).items():
        rows = [(each["name"], ", ".join(map(str, each["values"])), each["file"]) for each in patches]
        if rows or "poi" not in held:
            blocks.append(f"Workspace {name}: {len(rows)} patch{'es' * (len(rows) != 1)}\n{columns(rows)}".rstrip())
    notes = held.get("notes", ["For the channels and parameters of one workspace, choose it with --region."])
    return "\n\n".join([*blocks, *map(paragraph, notes)])
