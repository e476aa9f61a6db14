# The JNI library. Maven packs it and builds the rest: see `make java`.
find_program(javac javac REQUIRED)
file(REAL_PATH ${javac} javac_path)
get_filename_component(jdk ${javac_path}/../.. ABSOLUTE)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(lakedex_jni MODULE ${sources})
target_include_directories(lakedex_jni SYSTEM PRIVATE ${jdk}/include ${jdk}/include/linux)
target_link_libraries(lakedex_jni PRIVATE lakedex)
# The JVM finds each function by its name, so none has a prototype.
target_compile_options(lakedex_jni PRIVATE -Wno-missing-prototypes -Wno-unused-parameter)
set_target_properties(lakedex_jni PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
