# The two modules that hold LLVM: the host compiler, and the linker that loads its objects. Each has a private static
# copy and exports only rudajit_*, so that they work beside any other LLVM in the process.
find_program(RUDAJIT_LLVM_CONFIG llvm-config-22 REQUIRED)

function(llvm_config result)
  execute_process(COMMAND ${RUDAJIT_LLVM_CONFIG} --link-static ${ARGN} OUTPUT_VARIABLE output
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${result} ${output} PARENT_SCOPE)
endfunction()

llvm_config(llvm_bin --bindir)
llvm_config(llvm_include --includedir)
llvm_config(llvm_lib --libdir)

function(add_llvm_module name source)
  cmake_parse_arguments(PARSE_ARGV 2 module "" "" "COMPONENTS;LIBRARIES")
  llvm_config(components --libs ${module_COMPONENTS})
  set(exports ${PROJECT_SOURCE_DIR}/cmake/module_exports.map)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PRIVATE ${llvm_include})
  target_compile_options(${name} PRIVATE -O1 -g0 -fno-exceptions)
  target_link_libraries(${name} PRIVATE ${module_LIBRARIES} ${components} libz.a libzstd.a)
  target_link_options(${name} PRIVATE -L${llvm_lib} -B${llvm_bin} -fuse-ld=lld -s
                      LINKER:--version-script=${exports},--gc-sections,--no-undefined)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

set(clang_libraries CodeGen Frontend Driver Options Parse Serialization Sema Analysis AnalysisLifetimeSafety APINotes
                    Edit ASTMatchers AST Lex Basic Support)
list(TRANSFORM clang_libraries PREPEND clang)
add_llvm_module(rudajit-clang codegen/clang/module.cpp
  COMPONENTS x86 aarch64 coverage extensions frontenddriver frontendhlsl frontendopenmp lto option passes plugins
             windowsdriver
  LIBRARIES ${clang_libraries} Polly PollyISL)
add_llvm_module(rudajit-linker runtime/linker/module.cpp COMPONENTS jitlink)
