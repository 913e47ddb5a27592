! Heat exchange in an enclosure. Fault: at set-up, rank 0 computes all view factors alone.
module thermal
  implicit none
  integer, parameter :: dp = kind(1d0)
  integer, parameter :: faces = 16000, rays = 40000, sweeps = 70
contains
  subroutine view_factors(factor, first, last)
    real(dp), intent(inout) :: factor(faces)
    integer, intent(in) :: first, last
    integer :: face, ray
    real(dp) :: offset, seen

    do face = first, last
      seen = 0
      do ray = 1, rays
        offset = 1d-4*(ray - face)
        seen = seen + 1/(1 + offset*offset)**2
      end do
      factor(face) = seen/rays
    end do
  end subroutine

  subroutine conduct(temperature, factor)
    real(dp), intent(inout) :: temperature(faces)
    real(dp), intent(in) :: factor(faces)
    integer :: sweep, i

    do sweep = 1, sweeps
      do i = 2, faces - 1
        temperature(i) = 0.49_dp*(temperature(i - 1) + temperature(i + 1)) + factor(i)
      end do
    end do
  end subroutine
end module

program enclosure
  use mpi_f08
  use thermal
  implicit none
  integer, parameter :: steps = 90, half = faces/2
  real(dp), save :: factor(faces), temperature(faces)
  real(dp) :: hottest
  integer :: rank, step
  character(8) :: variant

  call get_command_argument(1, variant)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (variant == 'fixed') then
    call view_factors(factor, rank*half + 1, (rank + 1)*half)
    call MPI_Allgather(MPI_IN_PLACE, half, MPI_DOUBLE_PRECISION, factor, half, &
                       MPI_DOUBLE_PRECISION, MPI_COMM_WORLD)
  else
    if (rank == 0) call view_factors(factor, 1, faces)
    call MPI_Bcast(factor, faces, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD)
  end if
  temperature = 300
  do step = 1, steps
    call conduct(temperature, factor)
    call MPI_Allreduce(temperature(half), hottest, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
  end do
  if (rank == 0) print *, 'result', hottest
  call MPI_Finalize()
end program
