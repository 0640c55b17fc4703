# librt-cutlass.so, with ptxas's report in rt-cutlass.log. It carries its own C++ and CUDA run times,
# and exports one symbol.
set(library ${PROJECT_BINARY_DIR}/lib/rt/librt-cutlass.so)
set(source ${CMAKE_CURRENT_SOURCE_DIR}/fused.cu)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rt)
set(flags -std=c++17 -shared -O1 -DNDEBUG --expt-relaxed-constexpr -gencode arch=compute_90a,code=sm_90a
          -Xptxas -v -Xfatbin -compress-all -cudart static
          -Xcompiler -fPIC,-fvisibility=hidden,-static-libstdc++,-static-libgcc -Xlinker --exclude-libs,ALL,--strip-all
          -isystem ${RT_CUTLASS_INCLUDE} -I${PROJECT_SOURCE_DIR}/core/include -I${PROJECT_SOURCE_DIR}/plugins
          -I${CMAKE_CURRENT_SOURCE_DIR}/.. -MD -MT ${library} -MF ${CMAKE_CURRENT_BINARY_DIR}/fused.d)
rt_run_nvcc(${library} rt-cutlass ${source} ${CMAKE_CURRENT_BINARY_DIR}/fused.d ${flags})
add_custom_target(rt-cutlass ALL DEPENDS ${library})
install(PROGRAMS ${library} DESTINATION lib/rt)

# Its licence, which heads each of its files, must go with the library.
file(READ ${RT_CUTLASS_INCLUDE}/cutlass/version.h header)
string(FIND "${header}" "*/" end)
string(SUBSTRING "${header}" 0 ${end} licence)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/LICENSE.cutlass "${licence}*/\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/LICENSE.cutlass DESTINATION share/doc/rt)
