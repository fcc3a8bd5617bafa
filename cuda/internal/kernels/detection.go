package kernels

// #include "args.h"
import "C"

import (
	"unsafe"

	"goyolox/internal/device"
)

func (l *lowering) head(h device.Head) C.struct_Head {
	first := h.Levels[0]
	head := C.struct_Head{images: i32(first.Box.N), classes: i32(h.Classes), class_channels: i32(first.Class.C)}
	for i, level := range h.Levels {
		head.levels[i] = C.struct_Level{
			box: l.packed(level.Box), classes: l.packed(level.Class),
			box_bias: address(level.BoxBias), class_bias: address(level.ClassBias),
			height: i32(level.Box.H), width: i32(level.Box.W), stride: i32(level.Stride), first_anchor: head.anchors,
		}
		head.anchors += i32(level.Box.H * level.Box.W)
	}
	return head
}

func truth(labels device.Labels, a device.Assignment) C.struct_Truth {
	return C.struct_Truth{starts: address(labels.Starts), labels: address(labels.Boxes), box: address(a.Box), iou: address(a.IoU)}
}

// perImage gives each image up to wanted blocks, and all of them together about one wave.
func (l *lowering) perImage(images, wanted int) shape {
	return shape{[3]int{min(wanted, ceilDiv(l.SMs*light, images)), images, 1}, [3]int{threads, 1, 1}}
}

// The bytes of assign leave out what depends on the number of boxes.
func (l *lowering) assign(op device.Assign) {
	head := l.head(op.Head)
	images, anchors := int(head.images), int(head.anchors)
	args := C.struct_AssignArgs{
		head: head, truth: truth(op.Labels, op.Out), dynamic_k: address(op.Claims), counts: l.scratch(4 * images),
		marks: l.scratch(4 * images * anchors), contenders: l.scratch(C.sizeof_struct_Contender * images * anchors),
	}
	byContender := l.perImage(images, ceilDiv(anchors, threads))
	launch(l, "assign_list_any", l.perImage(images, 1), 12*images*anchors, args)
	launch(l, l.typed("assign_score"), byContender, 0, args)
	launch(l, l.typed("assign_claim"), l.perImage(images, ceilDiv(op.Labels.Capacity, threads/C.WARP)), 0, args)
	launch(l, l.typed("assign_settle"), byContender, 0, args)
}

func (l *lowering) loss(op device.Loss) {
	args := C.struct_LossArgs{
		head: l.head(op.Head), truth: truth(op.Labels, op.Assignment),
		settings: address(op.Settings), counters: address(op.Counters), losses: address(op.Losses),
	}
	for i, g := range op.Grads {
		args.grads[i] = C.struct_LevelGrad{
			box: l.packed(g.Box), classes: l.packed(g.Class), box_bias: address(g.BoxBias), class_bias: address(g.ClassBias),
		}
	}
	entries, finest := int(args.head.images*args.head.anchors), op.Head.Levels[0].Class

	// sum launches a tiled kernel, and returns where the sums of its partial rows go.
	sum := func(kernel string, s shape, columns, bytes int) C.uint64_t {
		args.partials = l.scratch(4 * s.rows() * columns)
		launch(l, kernel, s, bytes, args)
		sums := l.scratch(4 * columns)
		l.sumRows(sums, args.partials, s.rows(), columns)
		return sums
	}
	sumLevels := func(kernel string, channels, passes int) C.uint64_t {
		s := l.tiled(finest.Pixels(), channels, 2, light)
		s.grid[2] = device.Levels
		return sum(l.typed(kernel), s, device.Levels*2*channels, entries*(4+passes*channels*l.Type.Bytes()))
	}
	args.positives = sum("loss_count_any", l.tiled(entries, group, 8, light), group, 4*entries)
	args.box_sums = sumLevels("loss_boxes", group, 2)
	args.class_sums = sumLevels("loss_classes", finest.C, 1)
	launch(l, "loss_finish_any", shape{[3]int{1, 1, 1}, [3]int{C.WARP, 1, 1}}, 0, args)
}

func (l *lowering) decode(op device.Decode) {
	head := l.head(op.Head)
	entries := int(head.images * head.anchors)
	bytes := entries * ((group+int(head.class_channels))*l.Type.Bytes() + C.sizeof_struct_Candidate)
	launch(l, l.typed("decode"), l.flat(entries), bytes, C.struct_DecodeArgs{head: head, out: address(op.Out)})
}

// These fail to compile if a struct of package device and its mirror in args.h differ in size.
var (
	_ [C.sizeof_struct_Label]byte        = [unsafe.Sizeof(device.Label{})]byte{}
	_ [C.sizeof_struct_Candidate]byte    = [unsafe.Sizeof(device.Candidate{})]byte{}
	_ [C.sizeof_struct_Losses]byte       = [unsafe.Sizeof(device.Losses{})]byte{}
	_ [C.sizeof_struct_StepSettings]byte = [unsafe.Sizeof(device.StepSettings{})]byte{}
	_ [C.sizeof_struct_Counters]byte     = [unsafe.Sizeof(device.Counters{})]byte{}
)
