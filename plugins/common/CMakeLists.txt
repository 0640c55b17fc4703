# What the GPU backends share. A static library, so that each takes only the parts that it uses.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(rt-backend-common STATIC ${sources})
target_include_directories(rt-backend-common PUBLIC ..)
target_link_libraries(rt-backend-common PUBLIC rt-headers PRIVATE m ZLIB::ZLIB)
