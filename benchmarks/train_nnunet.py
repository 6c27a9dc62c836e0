"""Train nnU-Net on the CPU for a given time, and predict the test split. Needs `pip install nnunetv2`.

    raterseg splits DATA -o WORK/raw/Dataset501_Study --nnunet
    python benchmarks/train_nnunet.py WORK --minutes 10
    python benchmarks/volumes.py DATA --predictions WORK/masks

Its plan, network, loss, optimiser and augmentation are its own. Three things shorten its 250,000
steps: the polynomial decay of the learning rate follows the clock, the batch is its smallest (2), which gives the most
steps, and nothing is validated. Planning and preprocessing do not count towards its time. Like raterseg, it
predicts without mirroring.
"""

import argparse
import os
import time
from pathlib import Path

DATASET, CONFIGURATION, BATCH_SIZE = 501, "3d_fullres", 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    # nnU-Net reads these when it is imported.
    os.environ |= {f"nnUNet_{part}": str(arguments.work / part) for part in ("raw", "preprocessed", "results")}
    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    [raw], cpu = (arguments.work / "raw").glob(f"Dataset{DATASET}_*"), torch.device("cpu")
    planning.extract_fingerprints([DATASET], num_processes=2)
    planning.plan_experiments([DATASET])
    planning.preprocess([DATASET], configurations=[CONFIGURATION], num_processes=[2])
    (arguments.work / "preprocessed" / raw.name / "splits_final.json").write_bytes(
        (raw / "splits_final.json").read_bytes()
    )

    os.environ |= {"nnUNet_n_proc_DA": "0"}  # processes for augmentation would only take the same cores
    trainer = get_trainer_from_args(str(DATASET), CONFIGURATION, 0, device=cpu)
    trainer.configuration_manager.configuration["batch_size"] = BATCH_SIZE
    trainer.on_train_start()
    trainer.network.train()
    started, steps = time.monotonic(), 0
    while (progress := (time.monotonic() - started) / (60 * arguments.minutes)) < 1:
        trainer.lr_scheduler.step(progress * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    trainer.on_train_end()
    print(f"{steps:,} steps on patches of {trainer.configuration_manager.patch_size}", flush=True)

    (arguments.work / "masks").mkdir()
    predictor = nnUNetPredictor(use_mirroring=False, device=cpu, allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, (0,))
    predictor.predict_from_files_sequential(str(raw / "imagesTs"), str(arguments.work / "masks"), True)


if __name__ == "__main__":
    main()
