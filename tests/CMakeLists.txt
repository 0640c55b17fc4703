pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
set(RT_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python CACHE FILEPATH
    "A Python with the packages of tests/requirements.txt")

# Plugins for the tests alone. They are never installed.

function(rt_add_odd_plugins folder)
  foreach(name ${ARGN})
    rt_add_plugin(${name} FOLDER ${CMAKE_CURRENT_BINARY_DIR}/${folder} SOURCES plugins/odd.c)
    target_compile_definitions(rt-${name} PRIVATE NAME="${name}" CPU_PLUGIN="$<TARGET_FILE:rt-cpu>")
    target_link_libraries(rt-${name} PRIVATE ${CMAKE_DL_LIBS})
  endforeach()
endfunction()
rt_add_odd_plugins(odd plain software absent stuck hollow future)
rt_add_odd_plugins(partial weights cache)
rt_add_odd_plugins(several several)
rt_add_odd_plugins(timed steady joining)
rt_add_plugin(pausing FOLDER ${CMAKE_CURRENT_BINARY_DIR}/pausing SOURCES plugins/pausing.c)
target_link_libraries(rt-pausing PRIVATE ${CMAKE_DL_LIBS})

# So that the linters and the warnings see them. The tests build them as their users would.
rt_add_plugin(example FOLDER ${CMAKE_CURRENT_BINARY_DIR}/example
              SOURCES ../plugins/example/backend.c ../plugins/example/primitives.c)
rt_add_plugin(bert FOLDER ${CMAKE_CURRENT_BINARY_DIR}/bert SOURCES ../models/example/bert.c)
target_link_libraries(rt-bert PRIVATE rt-kit)

set(emulated ${CMAKE_CURRENT_BINARY_DIR}/emulated)
rt_add_plugin(emulated FOLDER ${emulated} SOURCES cpu/emulated/isa.c)
target_link_libraries(rt-emulated PRIVATE rt-cpu-common)
foreach(level AVX512BW AVX512 AMX)
  # Fully optimised, its stand-ins for instructions are slow to compile.
  rt_add_cpu_level(rt-cpu-emulated-${level} CPU_${level} -DCPU_EMULATED -Wno-psabi -O1)
  target_include_directories(rt-cpu-emulated-${level} BEFORE PRIVATE cpu/emulated)
  target_link_libraries(rt-emulated PRIVATE rt-cpu-emulated-${level})
endforeach()

# C tests. Their arguments are settings, which choose the device. They run in the project's root.

add_library(rt-internals STATIC $<TARGET_OBJECTS:rt-core> $<TARGET_OBJECTS:rt-tools> $<TARGET_OBJECTS:rt-kit-objects>)
target_link_libraries(rt-internals INTERFACE rt-tools rt-kit-objects)

add_library(rt-rig STATIC support/rig.c)
target_include_directories(rt-rig PUBLIC .)
target_compile_definitions(rt-rig PUBLIC RT_TINY_MODEL="tests/data/cfdna-tiny")
target_link_libraries(rt-rig PUBLIC rt-internals PkgConfig::cmocka)

# No test runs on a real GPU: the stand-ins for NVIDIA's libraries come first, and Vulkan has no driver
# unless a test names one. Nothing is cached unless a test says where.
set(environment LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/cuda/harness
                VK_ICD_FILENAMES=/dev/null HF_HUB_OFFLINE=1 XDG_CACHE_HOME=/dev/null)
# GCC 12's leak checker guesses the size of a plugin's thread-local block from its address, and crashes
# when it guesses wrong. Looking for twice-defined globals takes a seventh of a short run, and plugins
# share none.
list(APPEND environment ASAN_OPTIONS=intercept_tls_get_addr=0:detect_odr_violation=0)

# rt_set_tier(quick|usual|full [SANITIZED full] TEST...) is pytest's marker for a test of CTest's.
function(rt_set_tier tier)
  cmake_parse_arguments(arg "" SANITIZED "" ${ARGN})
  if(RT_SANITIZE AND tier STREQUAL full)
    set(tier never)
  elseif(RT_SANITIZE AND arg_SANITIZED)
    set(tier ${arg_SANITIZED})
  endif()
  set_tests_properties(${arg_UNPARSED_ARGUMENTS} PROPERTIES LABELS ${tier})
endfunction()

function(rt_add_c_test name source)
  string(REPLACE / - program test-${source})
  if(NOT TARGET ${program})
    add_executable(${program} ${PROJECT_SOURCE_DIR}/tests/${source}.c)
    target_link_libraries(${program} PRIVATE rt-rig)
  endif()
  add_test(NAME ${name} COMMAND ${program} runtime.backend=cpu ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "${environment};RT_PLUGIN_PATH=${PROJECT_BINARY_DIR}/lib/rt/plugins")
endfunction()

foreach(name api driver gradients graph lowering profile records source threads)
  rt_add_c_test(core.${name} core/${name})
endforeach()

add_dependencies(test-core-records rt-cpu rt-protein)
add_dependencies(test-core-threads rt-cpu rt-betarho rt-carbon rt-cfdna rt-esmfold rt-genolewm rt-protein rt-supercon)
if(RT_THREAD_SANITIZE)
  rt_add_c_test(core.threads.in_teams core/threads runtime.threads=2)
  rt_add_c_test(core.threads.planted_race core/threads --race)
  set_tests_properties(core.threads.planted_race PROPERTIES PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()

rt_add_c_test(core.gradients.as_primitives core/gradients runtime.expand=all)

rt_add_c_test(cpu.team cpu/team)
target_sources(test-cpu-team PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cpu/team.c)
rt_add_c_test(cpu.layers cpu/layers)
rt_set_tier(usual SANITIZED full cpu.layers)
rt_add_c_test(cpu.rows cpu/rows)
rt_add_c_test(cpu.rows.portable cpu/rows cpu.isa=portable)
rt_add_c_test(cpu.rows.avx512bw_emulated cpu/rows runtime.plugin_path=${emulated} cpu.isa=avx512bw)
rt_add_c_test(cpu.rows.avx512_emulated cpu/rows runtime.plugin_path=${emulated} cpu.isa=avx512)
rt_add_c_test(cpu.rows.amx_emulated cpu/rows runtime.plugin_path=${emulated} cpu.isa=amx)

rt_add_c_test(betarho.layers betarho/layers)
target_link_libraries(test-betarho-layers PRIVATE rt-internals)
rt_add_c_test(cfdna.goldens_through_the_api cfdna/goldens)
rt_add_c_test(cfdna.tuner cfdna/tuner)
target_link_libraries(test-cfdna-tuner PRIVATE rt-cfdna-parts rt-internals)
rt_add_c_test(protein.goldens protein/goldens)

rt_set_tier(quick core.api core.driver core.graph core.lowering core.source cpu.team cpu.rows betarho.layers
            cfdna.goldens_through_the_api cfdna.tuner protein.goldens)

add_executable(compare-states training/compare_states.c)
target_link_libraries(compare-states PRIVATE rt-internals)

add_executable(rhofold-steps rhofold/steps.c)
target_link_libraries(rhofold-steps PRIVATE rt-rhofold-parts rt-rig)

add_subdirectory(faults)
add_subdirectory(fuzz)

# Tests of the rt program: AREA/test_NAME.py is AREA.NAME.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)

# For the summary that ends scripts/test
set(unbuilt "")
if(RT_HAS_CUDA)
  enable_language(CXX)
  add_subdirectory(cuda)
else()
  list(FILTER scripts EXCLUDE REGEX ^cuda/)
  string(APPEND unbuilt "CUDA's tests: $<IF:$<BOOL:${RT_CUDA}>,${cuda_lacks},RT_CUDA is off>\n")
endif()
if(RT_HAS_VULKAN)
  add_subdirectory(vulkan)
else()
  list(FILTER scripts EXCLUDE REGEX ^vulkan/)
  string(APPEND unbuilt "Vulkan's tests: $<IF:$<BOOL:${RT_VULKAN}>,glslc or Vulkan 1.3's headers were not found,RT_VULKAN is off>\n")
endif()
file(GENERATE OUTPUT unbuilt.txt CONTENT "${unbuilt}")

foreach(script ${scripts})
  string(REGEX REPLACE "/test_(.*)\\.py" ".\\1" name ${script})
  add_test(NAME ${name} COMMAND ${RT_PYTHON} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "${environment};RT_BUILD=${PROJECT_BINARY_DIR};RT_SANITIZE=${RT_SANITIZE};RT_CXX=${CMAKE_CXX_COMPILER}")
  if(NOT script MATCHES ^cuda/)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT RT_HARNESS_DEVICES=0)
  endif()
  # A file with no test in the tier is never started, so those of the full tier can import PyTorch.
  file(READ ${script} text)
  if(text MATCHES "\npytestmark = [[ \n]*pytest.mark.tier\\(\"full\"")
    rt_set_tier(full ${name})
  elseif(text MATCHES "tier\\([ \n]*\"quick\"")
    rt_set_tier(quick ${name})
  endif()
  if(script MATCHES "^(cuda|vulkan)/")
    # The slow ones start first, so that no core is idle at the end.
    set_tests_properties(${name} PROPERTIES COST 1)
  endif()
endforeach()

# Their threads meet at every op, so on cores that another test shares they are up to 40 times slower.
set_tests_properties(cfdna.demo cfdna.determinism cfdna.speculation cpu.quantised training.learning
                     PROPERTIES PROCESSORS 2)
# In the full tier it forks some 200,000 times.
set_tests_properties(faults.sweeps PROPERTIES TIMEOUT 7200 COST 2)
# They build rt anew.
set_tests_properties(packaging.packages python.install PROPERTIES TIMEOUT 3600 COST 2)
if(RT_HAS_VULKAN)
  # On a software driver, one runs the backend's suite six times, and the other all of gpu-check.
  set_tests_properties(vulkan.large vulkan.scripts PROPERTIES TIMEOUT 3600)
  # Side by side, each would compile the shaders that Mesa has not yet cached.
  set_tests_properties(vulkan.conformance vulkan.devices vulkan.generate vulkan.proteins
                       PROPERTIES RESOURCE_LOCK shaders)
endif()
