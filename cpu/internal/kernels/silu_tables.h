// SiLU's functions as polynomials on 32 pieces. With AVX-512, one instruction looks a coefficient up for 16 lanes.
#pragma once

enum { PIECES = 32 };

// Even pieces are EVEN_WIDTH wide, and piece i is centred on i widths. Negative ones count down from PIECES.
// The two at ±EVEN_REACH go on for ever, and hold the function's limit.
static const float EVEN_WIDTH = 0.6875f;
enum { EVEN_REACH = 15 };

// Growing pieces are of w = z^2 + GROWING_START, with eight in each octave: the top three bits of a float's fraction.
static const float GROWING_START = 12, GROWING_REACH = 13.4f;
enum { GROWING_SHIFT = 20 };

// Coefficients are by power, then by piece.
typedef struct {
    _Alignas(64) float sigmoid[3][PIECES]; // of z, on even pieces, within 2.2e-4
    float slope[3][PIECES];                // SiLU's derivative, on even pieces, within 9e-4
    float fine_slope[4][PIECES];           // (that - 1/2) / z, on growing pieces: within 6e-6, or 2e-5 beyond their reach
} silu_polynomials;

extern silu_polynomials silu_tables;
