"""A plan as the card of the model that it will give."""

from dataclasses import asdict
from importlib.metadata import version

from raterseg.model.calibration.ranges import UNFINISHED, Ranges
from raterseg.model.calibration.record import Calibration
from raterseg.model.card import ModelCard, TrainingRecord
from raterseg.model.known_images import KnownImages
from raterseg.model.preprocessor import Preprocessor
from raterseg.training.plan import continuing
from raterseg.training.plan.plan import Plan


def planned_card(plan: Plan, preprocessor: Preprocessor) -> ModelCard:
    chosen = {key: value for key, value in asdict(plan.recipe).items() if key not in ("options", "encoder", "epochs")}
    chosen |= {key: getattr(plan.settings, key) for key in ("recipe", "ignore_raters", "pretrained", "seed")}
    chosen |= asdict(plan.budget)
    chosen |= {"styles": "auto" if plan.chooses_styles else plan.styles, "processes": plan.processes.count}
    base = plan.base
    chosen |= {"from_model": base.fingerprint} if base else {}
    return ModelCard(
        plan.method,
        asdict(plan.options),
        plan.network,
        len(plan.subsets),
        preprocessor,
        plan.structures,
        plan.raters,
        plan.styles,
        TrainingRecord(version("raterseg"), plan.settings.without_folders(), chosen),
        base.card.known.including(plan.data) if base else KnownImages.of(plan.data),
        personal=continuing.aliases(base.card, plan.raters) if base else (),
        calibration=Calibration(
            ranges=Ranges(plan.data.ratios or (base.card.calibration.ranges.ratios if base else ()), {}, UNFINISHED)
        ),
        picture_spacing=plan.data.spacing,
        objects=plan.objects,
    )
