# What a TrainingJob means, as pure functions.
rankwise_library(job .)
target_include_directories(rankwise_job PUBLIC ${PROJECT_SOURCE_DIR}/operator)
target_link_libraries(rankwise_job PUBLIC rankwise_protocol)
