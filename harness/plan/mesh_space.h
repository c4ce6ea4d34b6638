#pragma once

#include "harness/case/mesh.h"
#include "harness/plan/space.h"

// The meshes of a space, and the sizes that fit them.
namespace rankcheck {

// Every way to lay so many ranks on the space's axes: those with the fewest axes above 1 first.
std::vector<Mesh> meshes_of(const Space& space, int ranks);

// Gives the case these sizes. Call fit_to_mesh afterwards.
void set_mesh(Case& test_case, const Mesh& mesh);

// After an edit of a case's mesh, rows or dims, brings the others in line with it: split dims grow
// until their pieces are allowed, and the rows and the dim that counts them agree. Where the ranges
// leave no such size, the case stays outside the space. With `equal`, pieces are so in any space.
void fit_to_mesh(const Space& space, const Case& before, Case& after, bool equal = false);

// fit_to_mesh, and then refit.
void fit_edited(const Space& space, const Case& before, Case& after);

// Whether the case's mesh and pieces are ones that the space has.
bool mesh_fits(const Space& space, const Case& test_case);

// Fills in the dims that a file leaves out. Throws UsageError if the rows contradict one.
void complete_dims(const Space& space, Case& test_case);

}  // namespace rankcheck
