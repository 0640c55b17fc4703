/* The file name of a library that rt opens at run time. Where a package brings its own copy,
 * packaging/bundle.py has renamed it. */
#ifndef RT_SHARED_LIBRARY_FILE_H
#define RT_SHARED_LIBRARY_FILE_H

#ifdef RT_BUNDLED
#define LIBRARY_FILE(name) "librt-" name
#else
#define LIBRARY_FILE(name) "lib" name
#endif

#endif
