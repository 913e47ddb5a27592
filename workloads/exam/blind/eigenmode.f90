! Healthy: the power method on a dense matrix whose rows are shared equally.
module operators
  implicit none
  integer, parameter :: dp = kind(1d0)
  integer, parameter :: rows = 1500, order = 2*rows
contains
  subroutine apply_operator(vector, image, offset)
    real(dp), intent(in) :: vector(order)
    real(dp), intent(out) :: image(rows)
    integer, intent(in) :: offset
    integer :: row, column
    real(dp) :: total

    do row = 1, rows
      total = 0
      do column = 1, order
        total = total + vector(column)/(offset + row + column)
      end do
      image(row) = total
    end do
  end subroutine
end module

program eigenmode
  use mpi_f08
  use operators
  implicit none
  integer, parameter :: iterations = 165
  real(dp) :: vector(order), image(rows), square
  integer :: rank, iteration

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  vector = 1
  do iteration = 1, iterations
    call apply_operator(vector, image, rank*rows)
    square = sum(image**2)
    call MPI_Allreduce(MPI_IN_PLACE, square, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    image = image/sqrt(square)
    call MPI_Allgather(image, rows, MPI_DOUBLE_PRECISION, vector, rows, MPI_DOUBLE_PRECISION, &
                       MPI_COMM_WORLD)
  end do
  if (rank == 0) print *, 'result', sqrt(square)
  call MPI_Finalize()
end program
