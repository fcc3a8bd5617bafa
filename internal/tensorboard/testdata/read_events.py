"""Prints the scalars that TensorBoard's own reader finds in a folder."""

import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # type: ignore

events = EventAccumulator(sys.argv[1]).Reload()
for tag in sorted(events.Tags()["scalars"]):
    print(tag, *(f"{e.step}={e.value}" for e in events.Scalars(tag)))
