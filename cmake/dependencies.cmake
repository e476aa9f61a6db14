# The system libraries, as the target PkgConfig::DEPENDENCIES. A failure names all that are missing.
set(dependency_modules jansson libzstd liblz4 snappy zlib libbrotlidec libutf8proc)
# Of these the build takes only headers: xxHash is inlined, and the others are loaded for a URL.
set(header_modules libxxhash libcurl libcrypto)

find_package(Threads REQUIRED)
find_package(PkgConfig)
set(missing "")
foreach(module ${dependency_modules} ${header_modules})
  pkg_check_modules(has_${module} QUIET ${module})
  if(NOT has_${module}_FOUND)
    list(APPEND missing ${module})
  endif()
endforeach()

# It has no file for pkg-config.
find_library(stemmer_library stemmer)
find_path(stemmer_include libstemmer.h)
if(NOT stemmer_library OR NOT stemmer_include)
  list(APPEND missing libstemmer)
endif()

if(missing)
  file(STRINGS requirements/debian-build.txt packages REGEX "^[a-z]")
  list(JOIN packages " " packages)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "lakedex needs pkg-config and the development files of: ${missing}\n"
                      "On Debian or Ubuntu:\n  sudo apt-get install ${packages}\n"
                      "For other systems see docs/install.md.")
endif()
pkg_check_modules(DEPENDENCIES REQUIRED QUIET IMPORTED_TARGET ${dependency_modules})
target_link_libraries(PkgConfig::DEPENDENCIES INTERFACE ${stemmer_library})
target_include_directories(PkgConfig::DEPENDENCIES INTERFACE ${stemmer_include})
foreach(module ${header_modules})
  target_include_directories(PkgConfig::DEPENDENCIES INTERFACE ${has_${module}_INCLUDE_DIRS})
endforeach()
