"""Fine-tunes YOLOX-Nano with upstream's own trainer on the CPU, and writes its last AP to OUT/result.json.

    python test/peers/upstream_train.py YOLOX_CHECKOUT COCO_FOLDER WEIGHTS.pth OUT

Upstream gets its best: channels_last, its RAM cache and one loader worker. compare.py prepares the arguments.
"""

import argparse
import importlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from upstream_step import experiment


def stand_in_for_the_gpu(torch: Any) -> None:
    """Replaces the parts of the trainer that need CUDA, thop or a compiler. None does any of the training."""

    class Prefetcher:
        def __init__(self, loader: Iterable[Any]) -> None:
            self.batches = iter(loader)

        def next(self) -> tuple[Any, Any]:
            images, labels, _, _ = next(self.batches)
            return images.contiguous(memory_format=torch.channels_last), labels

    torch.cuda.set_device = lambda _: None
    torch.cuda.FloatTensor = torch.FloatTensor
    torch.Tensor.cuda = lambda tensor, *_, **__: tensor
    vars(importlib.import_module("yolox.core.trainer")).update(DataPrefetcher=Prefetcher, get_model_info=lambda *_: "")
    vars(importlib.import_module("yolox.layers")).update(COCOeval_opt=importlib.import_module("pycocotools.cocoeval").COCOeval)


def configure(exp: Any, args: argparse.Namespace) -> None:
    cells = args.size // 32
    exp.data_dir, exp.output_dir, exp.data_num_workers = str(args.data), str(args.out), 1
    exp.num_classes = len(json.loads((args.data / "annotations" / exp.train_ann).read_text())["categories"])
    exp.input_size = exp.test_size = (args.size, args.size)
    exp.random_size = (cells - args.multiscale, cells + args.multiscale)
    exp.max_epoch, exp.warmup_epochs, exp.no_aug_epochs = args.epochs, args.warmup_epochs, args.no_aug_epochs
    exp.test_conf, exp.save_history_ckpt = 0.001, False
    exp.dataset = exp.get_dataset(cache=True, cache_type="ram")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout")
    parser.add_argument("data", type=Path)
    parser.add_argument("weights")
    parser.add_argument("out", type=Path)
    for flag in ("size", "multiscale", "batch", "epochs", "warmup-epochs", "no-aug-epochs", "threads"):
        parser.add_argument("--" + flag, type=int, required=True)
    args = parser.parse_args()

    torch = importlib.import_module("torch")
    torch.set_num_threads(args.threads)
    exp = experiment(args.checkout, "nano")
    importlib.import_module("yolox.utils").configure_module()
    stand_in_for_the_gpu(torch)
    configure(exp, args)
    exp.get_model().to(memory_format=torch.channels_last)
    evaluate = exp.eval

    def evaluate_and_record(*given: Any, **named: Any) -> Any:
        result = evaluate(*given, **named)
        (args.out / "result.json").write_text(json.dumps({"ap": float(result[0][0])}))
        return result

    exp.eval = evaluate_and_record
    trainer = exp.get_trainer(
        argparse.Namespace(
            experiment_name="run", batch_size=args.batch, ckpt=args.weights, cache="ram", logger="tensorboard",
            fp16=False, resume=False, occupy=False,
        )
    )
    trainer.device = "cpu"
    trainer.train()


if __name__ == "__main__":
    main()
