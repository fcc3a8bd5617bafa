package device

import (
	"encoding/binary"
	"math"
)

// Put writes the nearest value of the type at the start of bytes.
func (t Type) Put(bytes []byte, v float64) {
	switch t {
	case F32:
		binary.LittleEndian.PutUint32(bytes, math.Float32bits(float32(v)))
	case BF16:
		binary.LittleEndian.PutUint16(bytes, encodeShort(v, 7))
	case F16:
		binary.LittleEndian.PutUint16(bytes, encodeShort(v, 10))
	case U8:
		bytes[0] = byte(v)
	}
}

// Get reads the value at the start of bytes.
func (t Type) Get(bytes []byte) float64 {
	switch t {
	case F32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(bytes)))
	case BF16:
		return decodeShort(binary.LittleEndian.Uint16(bytes), 7)
	case F16:
		return decodeShort(binary.LittleEndian.Uint16(bytes), 10)
	}
	return float64(bytes[0])
}

// Round returns the nearest value of the type.
func (t Type) Round(v float64) float64 {
	var bytes [4]byte
	t.Put(bytes[:], v)
	return t.Get(bytes[:])
}

// encodeShort rounds to a 16-bit float with that many bits of fraction.
func encodeShort(v float64, fraction int) uint16 {
	sign, size := uint16(math.Float64bits(v)>>63)<<15, math.Abs(v)
	bias, infinity := 1<<(14-fraction)-1, 0x7fff>>fraction<<fraction
	if math.IsNaN(v) {
		return 0x7fff
	}
	exponent := min(max(math.Ilogb(size), 1-bias), bias+1)
	units := min(math.RoundToEven(math.Ldexp(size, fraction-exponent)), 1<<15)
	return sign | uint16(min((exponent+bias-1)<<fraction+int(units), infinity))
}

func decodeShort(bits uint16, fraction int) float64 {
	bias, exponent, units := 1<<(14-fraction)-1, int(bits&0x7fff)>>fraction, int(bits)&(1<<fraction-1)
	sign := 1 - 2*float64(bits>>15)
	switch {
	case exponent > 2*bias && units != 0:
		return math.NaN()
	case exponent > 2*bias:
		return sign * math.Inf(1)
	case exponent > 0:
		units += 1 << fraction
	}
	return sign * math.Ldexp(float64(units), max(exponent, 1)-bias-fraction)
}
