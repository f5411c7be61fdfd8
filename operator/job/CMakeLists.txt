# What a TrainingJob means, as pure functions. Of kube/ it uses only the JSON and time helpers.
rankwise_sources(sources .)
add_library(rankwise_job STATIC ${sources})
target_include_directories(rankwise_job PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(rankwise_job PUBLIC rankwise_protocol rankwise_kube)
