#include "silu_tables.h"

#include <math.h>
#include <stdint.h>

silu_polynomials silu_tables;

static double sigmoid(double z) { return 1 / (1 + exp(-z)); }
static double slope(double z) { return sigmoid(z) * (1 + z * sigmoid(-z)); }

static double even_factor(double w) {
    const double z = sqrt(w - GROWING_START);
    return (slope(z) - 0.5) / z;
}

// Interpolates f at Chebyshev's nodes, which comes close to the least largest error.
static void fit(double (*f)(double), double low, double high, int terms, float table[][PIECES], int piece) {
    enum { MOST_TERMS = 4 };
    double nodes[MOST_TERMS], c[MOST_TERMS];
    for (int i = 0; i < terms; i++) {
        nodes[i] = (low + high) / 2 + (high - low) / 2 * cos(M_PI * (i + 0.5) / terms);
        c[i] = f(nodes[i]);
    }
    for (int order = 1; order < terms; order++) // to Newton's divided differences
        for (int i = terms - 1; i >= order; i--) c[i] = (c[i] - c[i - 1]) / (nodes[i] - nodes[i - order]);
    for (int node = terms - 2; node >= 0; node--) // and from those to powers
        for (int i = node; i < terms - 1; i++) c[i] -= nodes[node] * c[i + 1];
    for (int i = 0; i < terms; i++) table[i][piece] = c[i];
}

__attribute__((constructor)) static void fill_tables(void) {
    for (int i = 1 - EVEN_REACH; i < EVEN_REACH; i++) {
        const double low = (i - 0.5) * EVEN_WIDTH, high = low + EVEN_WIDTH;
        fit(sigmoid, low, high, 3, silu_tables.sigmoid, (i + PIECES) % PIECES);
        fit(slope, low, high, 3, silu_tables.slope, (i + PIECES) % PIECES);
    }
    silu_tables.sigmoid[0][EVEN_REACH] = silu_tables.slope[0][EVEN_REACH] = 1;

    union { float value; uint32_t bits; } low = {GROWING_START}, high;
    for (int i = 0; i < PIECES; i++, low = high) {
        high.bits = low.bits + (1 << GROWING_SHIFT);
        fit(even_factor, low.value, high.value, 4, silu_tables.fine_slope, (low.bits >> GROWING_SHIFT) % PIECES);
    }
}
