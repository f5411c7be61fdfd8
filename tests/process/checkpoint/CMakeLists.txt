rankwise_test(checkpoint_fault_test SOURCES fault_test.cpp changes.cpp
              LIBRARIES rankwise::runtime ${CMAKE_DL_LIBS})

add_executable(checkpoint_actor actor.cpp changes.cpp)
target_link_libraries(checkpoint_actor PRIVATE rankwise::runtime $<TARGET_NAME_IF_EXISTS:rankwise_s3>
                      ${CMAKE_DL_LIBS})
