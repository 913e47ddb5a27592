! An ocean basin. Fault: rank 0 has three quarters of the wet points, in every routine.
module ocean
  implicit none
  integer, parameter :: dp = kind(1d0)
  integer, parameter :: substeps = 45
contains
  subroutine advect_salt(salt, velocity)
    real(dp), intent(inout) :: salt(:)
    real(dp), intent(in) :: velocity(:)
    integer :: substep, i

    do substep = 1, substeps
      do i = 2, size(salt)
        salt(i) = salt(i) - 0.01_dp*velocity(i)*(salt(i) - salt(i - 1))
      end do
    end do
  end subroutine

  subroutine mix_heat(heat, salt)
    real(dp), intent(inout) :: heat(:)
    real(dp), intent(in) :: salt(:)
    integer :: substep, i

    do substep = 1, substeps
      do i = 2, size(heat) - 1
        heat(i) = 0.3_dp*(heat(i - 1) + heat(i + 1)) + 0.4_dp*salt(i)
      end do
    end do
  end subroutine

  subroutine step_momentum(velocity, heat)
    real(dp), intent(inout) :: velocity(:)
    real(dp), intent(in) :: heat(:)
    integer :: substep, i

    do substep = 1, substeps
      do i = 2, size(velocity) - 1
        velocity(i) = 0.45_dp*(velocity(i - 1) + velocity(i + 1)) + 0.05_dp*heat(i)
      end do
    end do
  end subroutine
end module

program basin
  use mpi
  use ocean
  implicit none
  integer, parameter :: steps = 90, wet_points = 28000
  real(dp), parameter :: wet_share(0:1) = [0.75_dp, 0.25_dp]
  real(dp), allocatable :: salt(:), heat(:), velocity(:)
  real(dp) :: fastest
  integer :: rank, step, points, i, error
  character(8) :: variant

  call get_command_argument(1, variant)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  points = nint(wet_points*wet_share(rank))
  if (variant == 'fixed') points = wet_points/2
  allocate (salt(points), heat(points), velocity(points))
  do i = 1, points
    salt(i) = 1.5_dp + 0.1_dp*sin(0.01_dp*i)
  end do
  heat = 1
  velocity = 0.5_dp
  do step = 1, steps
    call advect_salt(salt, velocity)
    call mix_heat(heat, salt)
    call step_momentum(velocity, heat)
    call MPI_Allreduce(velocity(points/2), fastest, 1, MPI_DOUBLE_PRECISION, MPI_MAX, &
                       MPI_COMM_WORLD, error)
  end do
  if (rank == 0) print *, 'result', fastest
  call MPI_Finalize(error)
end program
