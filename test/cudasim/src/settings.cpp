// What tests choose through the environment: the pretend machine, and the calls that fail.
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <map>
#include <sstream>

#include "sim.h"

std::recursive_mutex simulator_lock;

int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text && *text ? atoi(text) : otherwise;
}

// A variable names a call without its _v2, and may add ":N".
bool named_in(const char *variable, const char *call) {
    const char *text = getenv(variable);
    const size_t length = strcspn(call, "_");
    return text && strcspn(text, ":") == length && strncmp(text, call, length) == 0;
}

bool injected(const char *call) {
    static std::mutex lock;
    static std::map<const char *, int> counts;
    std::lock_guard held(lock);
    const int count = ++counts[call];
    const char *log = getenv("CUDASIM_CALLS");
    if (FILE *file = count == 1 && log ? fopen(log, "a") : nullptr) {
        fprintf(file, "%.*s\n", int(strcspn(call, "_")), call);
        fclose(file);
    }
    if (!named_in("CUDASIM_FAIL", call)) return false;
    const char *from = strchr(getenv("CUDASIM_FAIL"), ':');
    return count >= (from ? atoi(from + 1) : 1);
}

CUresult violation(CUresult status, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cudasim: %s\n", text);
    return status;
}

std::vector<int> visible_gpus() {
    const int count = setting("CUDASIM_GPUS", 1);
    std::vector<int> gpus;
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (int i = 0; !list && i < count; i++) gpus.push_back(i);
    std::istringstream entries(list ? list : "");
    for (int gpu; entries >> gpu && gpu >= 0 && gpu < count; entries.ignore()) gpus.push_back(gpu);
    return gpus;
}

CUuuid gpu_uuid(int gpu) {
    CUuuid uuid;
    for (int i = 0; i < 16; i++) uuid.bytes[i] = char(0xa0 + i);
    uuid.bytes[15] = char(gpu);
    return uuid;
}

std::string gpu_name(int gpu) { return "Simulated GPU " + std::to_string(gpu); }
