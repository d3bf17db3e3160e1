# Builds the helper for each platform. The top-level `make helper` runs this with the pinned compiler.
ZIG ?= zig
OUT ?= .
# glibc 2.17 is older than any that a supported Node runs on. The unwinder and N-API come from the process.
FLAGS := -std=gnu17 -O2 -Wall -Werror -g0 -s -shared -fPIC -fvisibility=hidden -fno-builtin -fasynchronous-unwind-tables \
	-Wl,-z,now -Wl,-z,nodelete -Wl,--build-id=none -lm -ldl -lpthread

all: $(OUT)/linux-amd64.node $(OUT)/linux-arm64.node

$(OUT)/linux-amd64.node: TARGET := x86_64
$(OUT)/linux-arm64.node: TARGET := aarch64
$(OUT)/%.node: $(sort $(wildcard *.c)) helper.h Makefile
	$(ZIG) cc -target $(TARGET)-linux-gnu.2.17 -mcpu=baseline $(FLAGS) -Wl,-soname,heapspy-helper.so -o $@ $(filter %.c,$^)
	chmod a-x $@
