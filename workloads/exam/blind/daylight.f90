! Radiation in an atmosphere model. Fault: rank 0 has most of the sunlit columns.
! Their time is in the mathematical library, which the balanced long-wave scheme calls too.
module radiation
  implicit none
  integer, parameter :: dp = kind(1d0)
  integer, parameter :: levels = 60
contains
  subroutine shortwave(depth, heating, columns)
    real(dp), intent(in) :: depth(levels)
    real(dp), intent(inout) :: heating(levels)
    integer, intent(in) :: columns
    integer :: column, level
    real(dp) :: slant

    do column = 1, columns
      slant = 1 + 1d-4*column
      do level = 1, levels
        heating(level) = heating(level) + 1d-6*exp(-(slant*depth(level))**0.83_dp)
      end do
    end do
  end subroutine

  subroutine longwave(depth, heating, columns)
    real(dp), intent(in) :: depth(levels)
    real(dp), intent(inout) :: heating(levels)
    integer, intent(in) :: columns
    integer :: column, level
    real(dp) :: humidity

    do column = 1, columns
      humidity = 0.5_dp + 1d-4*column
      do level = 1, levels
        heating(level) = heating(level) - 1d-6*log(1 + exp(-humidity*depth(level)))
      end do
    end do
  end subroutine
end module

program daylight
  use mpi_f08
  use radiation
  implicit none
  integer, parameter :: steps = 110, columns = 4000, sunlit_columns = 7000
  real(dp), parameter :: sunlit_share(0:1) = [0.9_dp, 0.1_dp]
  real(dp) :: depth(levels), heating(levels), mean_heating(levels)
  integer :: rank, step, level, sunlit
  character(8) :: variant

  call get_command_argument(1, variant)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  sunlit = nint(sunlit_columns*sunlit_share(rank))
  if (variant == 'fixed') sunlit = sunlit_columns/2
  depth = [(0.05_dp*level, level=1, levels)]
  do step = 1, steps
    heating = 0
    call longwave(depth, heating, columns)
    call shortwave(depth, heating, sunlit)
    call MPI_Allreduce(heating, mean_heating, levels, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    depth = depth + 1d-3*mean_heating
  end do
  if (rank == 0) print *, 'result', sum(depth)
  call MPI_Finalize()
end program
