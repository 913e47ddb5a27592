! Rank 1 advects more tracers, in a module's procedure.
module transport
  implicit none
  double precision :: field = 1
contains
  subroutine advect(tracers)
    integer, intent(in) :: tracers
    integer :: cell
    do cell = 1, tracers * 500000
      field = field * 0.999999d0 + 0.5d0
    end do
  end subroutine
end module

program advection
  use mpi
  use transport
  implicit none
  integer :: rank, tracers, step, error
  double precision :: total

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  tracers = merge(8, 4 + 8 * rank, command_argument_count() > 0)
  do step = 1, 100
    call advect(tracers)
    call MPI_Allreduce(field, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
