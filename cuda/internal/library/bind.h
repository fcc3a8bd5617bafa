// BIND(LIST) turns a list of functions into wrappers of the same names that cgo can call, and into the arrays
// function_names and function_table for Library.Bind. The list calls X(result, name, parameters, arguments).
#define BIND_INDEX(result, name, parameters, arguments) index_of_##name,
#define BIND_NAME(result, name, parameters, arguments) #name,
#define BIND_WRAPPER(result, name, parameters, arguments) \
    static inline result name parameters { return ((result(*) parameters)table[index_of_##name])arguments; }

#define BIND(LIST)                                              \
    enum { LIST(BIND_INDEX) FUNCTION_COUNT };                   \
    static const char *names[] = {LIST(BIND_NAME)};             \
    static void *table[FUNCTION_COUNT];                         \
    static inline void *function_names(void) { return names; }  \
    static inline void *function_table(void) { return table; }  \
    LIST(BIND_WRAPPER)
