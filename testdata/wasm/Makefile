# Rebuilds the checked-in modules. It needs em++ (Emscripten 4.0.9), wasm-opt, wat2wasm and rustc with
# the wasm32-unknown-unknown target on PATH. make wasm-testdata, in the root, provides them.
BINARYEN := $(or $(TMPDIR),/tmp)/heapspy-binaryen
export EM_BINARYEN_ROOT := $(BINARYEN)

COMMON := -O2 -sMODULARIZE -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=512MB -sEXPORTED_RUNTIME_METHODS=HEAPU8
GAME := em++ game.cpp $(COMMON) -sEXPORT_NAME=createGame -sSTACK_SIZE=256KB
FAMILY := emcc family.c $(COMMON) -sENVIRONMENT=node
RUST := rustc --edition 2021 --target wasm32-unknown-unknown --crate-type cdylib -O -C panic=abort

EMSCRIPTEN := game.js game-stripped.js game-memoryprofiler.js family.js family-stripped.js \
	family-emmalloc.js family-emmalloc-stripped.js threads.js

.PHONY: all binaryen
all: $(EMSCRIPTEN) leak-rust.wasm leak-rust-stripped.wasm grow.wasm pool.wasm

binaryen:
	mkdir -p $(BINARYEN)/bin
	for tool in wasm-opt wasm-metadce wasm-emscripten-finalize; do ln -sf $(CURDIR)/tools/binaryen.sh $(BINARYEN)/bin/$$tool; done

$(EMSCRIPTEN): binaryen

game.js:
	$(GAME) --profiling-funcs -o $@
game-stripped.js:
	$(GAME) -o $@
game-memoryprofiler.js:
	$(GAME) --profiling-funcs --memoryprofiler -sENVIRONMENT=web -o $@
family.js:
	$(FAMILY) -gsource-map --profiling-funcs -o $@
family-stripped.js:
	$(FAMILY) -o $@
family-emmalloc.js:
	$(FAMILY) -sMALLOC=emmalloc --profiling-funcs -o $@
family-emmalloc-stripped.js:
	$(FAMILY) -sMALLOC=emmalloc -o $@
threads.js:
	emcc threads.c -O2 -sMODULARIZE -sEXPORT_NAME=createThreads -pthread -sPTHREAD_POOL_SIZE=2 -sINITIAL_MEMORY=64MB --profiling-funcs -o $@
leak-rust.wasm: leak.rs
	$(RUST) -C strip=debuginfo $< -o $@
leak-rust-stripped.wasm: leak.rs
	$(RUST) -C strip=symbols -C lto $< -o $@
	wasm-opt -O2 --all-features $@ -o $@
%.wasm: %.wat
	wat2wasm --debug-names $< -o $@
