# Builds the simulator as one library under each name that it stands in for. The top Makefile calls this.
#   CUDA_INCLUDE   the folder of cuda.h
#   CUDNN_INCLUDE  the folder of cudnn_graph.h and nccl.h
#   OUT            where it goes
#   PLANTED        a folder of kernel sources that replace the real ones of the same name

MAKEFLAGS += --no-builtin-rules

KERNELS := ../../cuda/internal/kernels
NVML_INCLUDE := $(shell go mod download github.com/NVIDIA/go-nvml && go list -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)/pkg/nvml
NAMES := libcuda.so.1 libcudnn.so.9 libcudnn_graph.so.9 libcublasLt.so.12 libnccl.so.2 libnvidia-ml.so.1

FLAGS := -std=c++17 -O2 -march=native -fPIC -fopenmp-simd -fno-strict-aliasing -fno-semantic-interposition -U_FORTIFY_SOURCE \
	-Wall -Wextra -Werror -isystem $(CUDA_INCLUDE) -isystem $(CUDNN_INCLUDE) -isystem $(NVML_INCLUDE)
KERNEL_FLAGS := -x c++ -include src/emulate.h -I$(KERNELS) -fsanitize=alignment -fsanitize-undefined-trap-on-error

SOURCES := $(wildcard src/*.cpp) $(filter-out %/module.cu,$(wildcard $(KERNELS)/*.cu))
OBJECTS := $(patsubst %,$(OUT)/%.o,$(notdir $(SOURCES)))
REPLACED := $(if $(PLANTED),$(wildcard $(PLANTED)/*.cu))
TARGET := $(or $(PLANTED),$(OUT))

$(TARGET)/libcudasim.so: $(filter-out $(REPLACED:$(PLANTED)/%=$(OUT)/%.o),$(OBJECTS)) $(REPLACED:=.o)
	$(CXX) -shared -Wl,-Bsymbolic -o $@ $^
	for name in $(NAMES); do ln -sf libcudasim.so $(TARGET)/$$name; done

$(OUT)/%.cpp.o: src/%.cpp $(wildcard src/*.h) | $(OUT)
	$(CXX) $(FLAGS) -c -o $@ $<

$(OUT)/%.cu.o: $(KERNELS)/%.cu $(wildcard $(KERNELS)/*.h $(KERNELS)/*.cuh) src/emulate.h src/grid.h | $(OUT)
	$(CXX) $(FLAGS) $(KERNEL_FLAGS) -c -o $@ $<

%.cu.o: %.cu
	$(CXX) $(FLAGS) $(KERNEL_FLAGS) -c -o $@ $<

$(OUT)/convolve.cpp.o: FLAGS += -O3

$(OUT):
	mkdir -p $@
