if(TARGET rankwise::comm)
  add_executable(all_reduce_rank all_reduce_rank.cpp)
  target_link_libraries(all_reduce_rank PRIVATE rankwise::comm)
endif()
