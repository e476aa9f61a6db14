find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(lakedex_python MODULE ${sources})
target_compile_definitions(lakedex_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(lakedex_python PRIVATE lakedex)
set_target_properties(lakedex_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                                                LIBRARY_OUTPUT_DIRECTORY lakedex)

add_dependencies(lakedex_python lakedex_duckdb)

if(NOT SKBUILD)
  # Links beside the extension make this build folder importable, with edits seen at once.
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} lakedex/*.py
       lakedex/*.pyi lakedex/py.typed)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lakedex)
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module}
         SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_BINARY_DIR}/lakedex/include SYMBOLIC)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lakedex/lib)
  foreach(name liblakedex.so liblakedex.so.${PROJECT_VERSION_MAJOR} lakedex.duckdb_extension)
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/${name} ${CMAKE_CURRENT_BINARY_DIR}/lakedex/lib/${name}
         SYMBOLIC)
  endforeach()
endif()
