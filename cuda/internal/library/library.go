// Package library finds NVIDIA's shared libraries where people have them: on the loader's path,
// in a CUDA toolkit, in a conda environment or inside pip's wheels.
package library

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

static const char *path_of(void *handle) {
	struct link_map *map;
	return dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"
)

// Library is a loaded shared library. It is never unloaded.
type Library struct {
	Path   string
	handle unsafe.Pointer
}

// Open loads a library by its path, or by a name that the loader resolves.
func Open(name string) (*Library, error) {
	runtime.LockOSThread() // dlerror is per thread
	defer runtime.UnlockOSThread()
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	handle := C.dlopen(text, C.RTLD_LAZY|C.RTLD_LOCAL)
	if handle == nil {
		return nil, errors.New(C.GoString(C.dlerror()))
	}
	return &Library{Path: C.GoString(C.path_of(handle)), handle: handle}, nil
}

// Find loads the first copy of a library that works: from the folders in PathVariable, then from near,
// then from the loader's path, then from the usual places.
func Find(name string, near ...string) (*Library, error) {
	var broken error
	try := func(folders []string) *Library {
		for _, folder := range folders {
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); err != nil || folder == "" {
				continue
			}
			l, err := Open(path)
			if err == nil {
				return l
			}
			broken = errors.Join(broken, err)
		}
		return nil
	}
	if l := try(append(filepath.SplitList(os.Getenv(PathVariable)), near...)); l != nil {
		return l, nil
	}
	if l, err := Open(name); err == nil {
		return l, nil
	}
	if l := try(usualFolders()); l != nil {
		return l, nil
	}
	if broken != nil {
		return nil, fmt.Errorf("%s does not load: %w", name, broken)
	}
	return nil, fmt.Errorf("%s is not on the loader's path, nor in %s, a CUDA toolkit, a conda environment or a pip wheel",
		name, PathVariable)
}

// Neighbours returns the folders that hold the libraries installed together with this one.
func (l *Library) Neighbours() []string {
	folder := filepath.Dir(l.Path)
	folders := []string{folder}
	if wheels := filepath.Dir(filepath.Dir(folder)); filepath.Base(wheels) == "nvidia" {
		folders = append(folders, glob(wheels, "*", "lib")...)
	}
	return folders
}

// Symbol returns the address of a function, or nil.
func (l *Library) Symbol(name string) unsafe.Pointer {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return C.dlsym(l.handle, text)
}

// Bind fills a table of C function pointers. Both arguments point to C arrays of count entries.
func (l *Library) Bind(names, table unsafe.Pointer, count int) error {
	slots := unsafe.Slice((*unsafe.Pointer)(table), count)
	for i, name := range unsafe.Slice((**C.char)(names), count) {
		if slots[i] = C.dlsym(l.handle, name); slots[i] == nil {
			return fmt.Errorf("%s is too old: it has no %s", l.Path, C.GoString(name))
		}
	}
	return nil
}
