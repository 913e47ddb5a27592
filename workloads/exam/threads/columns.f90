! The cloudy columns are all in the first half, which a static schedule gives to one thread.
module physics
  implicit none
  real(8) :: state(200) = 1
contains
  subroutine radiation(chunk)
    integer, intent(in) :: chunk
    integer :: column, level
    real(8) :: value
    !$omp parallel do schedule(static, chunk) private(level, value)
    do column = 1, 200
      value = state(column)
      do level = 1, merge(60000, 10000, column <= 100)
        value = value * 0.999999d0 + 0.5d0
      end do
      state(column) = value
    end do
  end subroutine
end module

program columns
  use mpi
  use physics
  implicit none
  integer :: error, provided, step
  real(8) :: total
  character(8) :: variant
  call get_command_argument(1, variant)
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, error)
  do step = 1, 70
    call radiation(merge(10, 100, variant == 'fixed'))
    call MPI_Allreduce(state(1), total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
