# Writes the tables of ops and of their kernels from the definitions in the sources, so that adding an op edits
# no list. The build runs it as: cmake -DSOURCE=folder -DGENERATED=folder -P op_tables.cmake

# Sets `names` to what the pattern's first group captures in the lines of the files.
function(find_definitions pattern)
  set(names "")
  foreach(file IN LISTS ARGN)
    file(STRINGS ${file} lines REGEX "${pattern}")
    string(REGEX MATCHALL "${pattern}" definitions "${lines}")
    list(TRANSFORM definitions REPLACE "${pattern}" "\\1")
    list(APPEND names ${definitions})
  endforeach()
  set(names ${names} PARENT_SCOPE)
endfunction()

# Sets `text` to the template, once for each of `names`, which takes the place of NAME.
function(for_each_name template)
  set(text "")
  foreach(name IN LISTS names)
    string(REPLACE NAME ${name} line "${template}")
    string(APPEND text "${line}\n")
  endforeach()
  set(text "${text}" PARENT_SCOPE)
endfunction()

# Writes FOLDER/table.c, which lists all that FOLDER/*.c define by the pattern, and then NULL.
function(write_table folder pattern header declaration entry table)
  file(GLOB sources ${SOURCE}/${folder}/*.c)
  find_definitions("${pattern}" ${sources})
  for_each_name("extern ${declaration};")
  set(declarations "${text}")
  for_each_name("    ${entry},")
  file(WRITE ${GENERATED}/${folder}/table.c
       "#include \"${header}\"\n\n${declarations}\n${table} = {\n${text}    NULL,\n};\n")
endfunction()

write_table(core/ops "hk_op_list (hk_[a-z0-9_]+) =" core/ops/op_table.h "hk_op_list NAME" NAME
            "const hk_op *const *const hk_op_lists[]")
write_table(device/reference "const hk_reference_kernel (hk_reference_[a-z0-9_]+)[^ ]* =" device/reference/reference.h
            "const hk_reference_kernel NAME[]" NAME "const hk_reference_kernel *const hk_reference_groups[]")
write_table(device/opencl/ops "const hk_cl_kernel_group (hk_cl_[a-z0-9_]+) =" device/opencl/kernel_groups.h
            "const hk_cl_kernel_group NAME" &NAME "const hk_cl_kernel_group *const hk_cl_op_groups[]")

# A file of ops that has no header of its own gets one, which declares its ops.
file(GLOB sources RELATIVE ${SOURCE} ${SOURCE}/core/ops/*.c)
foreach(source IN LISTS sources)
  string(REGEX REPLACE "c$" h header ${source})
  find_definitions("const hk_op (hk_op_[a-z0-9_]+) =" ${SOURCE}/${source})
  if(names AND NOT EXISTS ${SOURCE}/${header})
    for_each_name("extern const hk_op NAME;")
    file(CONFIGURE OUTPUT ${GENERATED}/${header} CONTENT "#pragma once\n#include \"core/graph/graph.h\"\n\n${text}")
  endif()
endforeach()
