"""Detects as a deployment would, from an exported ONNX file and its metadata alone: deploy.py MODEL IMAGE CONF NMS."""

import json
import sys

import cv2  # type: ignore
import numpy as np
import onnxruntime  # type: ignore
import torch
from torchvision.ops import batched_nms  # type: ignore

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
metadata = session.get_modelmeta().custom_metadata_map
(height, width), pad, strides, names = (json.loads(metadata[k]) for k in ("input_size", "pad_value", "strides", "class_names"))

image = cv2.imread(sys.argv[2])
assert image is not None
ratio = min(height / image.shape[0], width / image.shape[1])
rows, columns = int(image.shape[0] * ratio), int(image.shape[1] * ratio)
canvas = np.full((height, width, 3), pad, np.float32)
canvas[:rows, :columns] = cv2.resize(image, (columns, rows))
out = torch.from_numpy(session.run(["output"], {"images": canvas.transpose(2, 0, 1)[None]})[0][0])

anchors = torch.tensor([(x, y, s) for s in strides for y in range(height // s) for x in range(width // s)])
centres, sizes = (out[:, :2] + anchors[:, :2]) * anchors[:, 2:], out[:, 2:4].exp() * anchors[:, 2:]
boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1) / ratio
scores, classes = (out[:, 4:5] * out[:, 5:]).max(1)

found = []
for i in batched_nms(boxes, scores, classes, float(sys.argv[4])).tolist():
    x0, y0, x1, y1 = np.clip(boxes[i].tolist(), 0, image.shape[1::-1] * 2)
    if scores[i] >= float(sys.argv[3]) and x1 > x0 and y1 > y0:
        found.append({"class": names[classes[i]], "score": scores[i].item(), "bbox": [x0, y0, x1 - x0, y1 - y0]})
print(json.dumps(found))
