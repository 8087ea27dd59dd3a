# Writes OUTPUT, a C++ file that holds the path, text and digest of every template below FOLDER.
file(GLOB_RECURSE paths RELATIVE ${FOLDER} ${FOLDER}/*.hpp ${FOLDER}/*.cuh)
set(rows "")
foreach(path IN LISTS paths)
  file(READ ${FOLDER}/${path} text)
  file(SHA256 ${FOLDER}/${path} digest)
  string(APPEND rows "    {\"${path}\"sv, R\"embedded(${text})embedded\"sv, \"${digest}\"sv},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"codegen/templates.hpp\"

std::span<const rudajit::TemplateFile> rudajit::embedded_templates() {
  using namespace std::string_view_literals;
  static constexpr TemplateFile files[] = {
${rows}  };
  return files;
}
")
