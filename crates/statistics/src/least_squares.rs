//! Least squares with several variables, by a QR decomposition with modified Gram-Schmidt.

/// A column whose part that the earlier ones do not explain is below this share of its length would get
/// a weight that is mostly noise.
const MIN_INDEPENDENT_SHARE: f64 = 1e-3;

/// The index of the first column that those before it already explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DependentColumn(pub usize);

/// The sum of the products, such as a model's value for its weights and terms.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Takes its projections on an orthonormal basis out of `vector`, and returns their lengths.
fn project_out(basis: &[Vec<f64>], vector: &mut [f64]) -> Vec<f64> {
    let mut lengths = Vec::with_capacity(basis.len() + 1);
    for unit in basis {
        let length = dot(unit, vector);
        for (value, unit) in vector.iter_mut().zip(unit) {
            *value -= length * unit;
        }
        lengths.push(length);
    }
    lengths
}

/// The weights with which the sum of the columns is nearest to `values`.
pub fn least_squares(columns: &[Vec<f64>], values: &[f64]) -> Result<Vec<f64>, DependentColumn> {
    // The columns of Q, and those of the triangular R.
    let mut basis = Vec::new();
    let mut triangle = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let mut rest = column.clone();
        let mut coordinates = project_out(&basis, &mut rest);
        let length = dot(&rest, &rest).sqrt();
        if length <= MIN_INDEPENDENT_SHARE * dot(column, column).sqrt() {
            return Err(DependentColumn(index));
        }
        coordinates.push(length);
        triangle.push(coordinates);
        basis.push(rest.iter().map(|value| value / length).collect());
    }

    // Solves R · weights = Qᵀ · values, from the last row up.
    let mut weights = project_out(&basis, &mut values.to_vec());
    for (index, coordinates) in triangle.iter().enumerate().rev() {
        weights[index] /= coordinates[index];
        let weight = weights[index];
        for (earlier, coordinate) in weights[..index].iter_mut().zip(coordinates) {
            *earlier -= coordinate * weight;
        }
    }
    Ok(weights)
}

#[test]
fn a_column_that_others_explain_is_named() {
    let columns = [vec![1.0, 1.0, 1.0], vec![1.0, 2.0, 3.0], vec![3.0, 5.0, 7.0]];
    assert_eq!(least_squares(&columns, &[1.0, 2.0, 4.0]), Err(DependentColumn(2)));
}
