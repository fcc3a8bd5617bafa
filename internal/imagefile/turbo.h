// The system's libturbojpeg, loaded at run time so that building needs no headers and starting no library.
#pragma once

#include <stdbool.h>

typedef struct {
    bool failed;       // there are no pixels
    bool warned;       // there are pixels, but the file is irregular
    char message[200]; // the error, or the first warning
} turbo_result;

// turbo_load must have returned true before turbo_decode is called.
bool turbo_load(void);

// turbo_decode writes packed BGRX, or CMYK, at the largest scale that fits width x height.
turbo_result turbo_decode(const unsigned char *jpeg, unsigned long size, unsigned char *pixels, int width, int height,
                          bool cmyk);
