set -euo pipefail

# The Python package, whose `rt` command gives way to the program itself
$PYTHON -m pip install . --no-deps --no-build-isolation -C wheel.cmake=false
rm "$PREFIX/bin/rt"

# Without CUTLASS_PATH, which scripts/package sets, products on Hopper take a second kernel.
cmake -S . -B out -G Ninja $CMAKE_ARGS -DRT_CUDA="$RT_CUDA" \
    ${CUTLASS_PATH:+-DRT_CUTLASS_INCLUDE="$CUTLASS_PATH/include"} \
    -DRT_CUDA_INCLUDE="$PREFIX/targets/$(uname -m)-linux/include"
cmake --build out
cmake --install out --strip

mkdir "$SP_DIR/rt_runtime/_native"
ln -s ../../../../../{bin,lib} "$SP_DIR/rt_runtime/_native"
