import lightning
import pytest
from lightning.pytorch.loggers import CSVLogger

import raterseg
from tests.helpers import TINY, read_csv


class _StopAtThree(lightning.Callback):
    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = trainer.global_step == 3


def test_loggers_get_the_figures_and_a_callback_can_end_the_run(synthetic, tmp_path):
    logger = CSVLogger(tmp_path)
    model = raterseg.train(synthetic, steps=10, learning_rate=0.002, logger=logger, callbacks=[_StopAtThree()], **TINY)
    rows = read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    assert [row["step"] for row in rows] == ["1", "2", "3"]
    assert float(rows[1]["learning_rate"]) == pytest.approx(0.002)
    assert float(rows[2]["validation"]) == pytest.approx(model.history[-1].validation)
    assert model.card.finished
    assert model.card.training.chosen["encoder_lr"] == pytest.approx(0.002 / 6)
