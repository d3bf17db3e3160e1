package symbol

import "testing"

func TestStandardLibrariesAreNotTheProgramsOwn(t *testing.T) {
	for name, want := range map[string]Origin{
		"void std::__2::vector<Mesh, std::__2::allocator<Mesh>>::__push_back_slow_path<Mesh const&>(Mesh const&)": Library,
		"std::__2::basic_string<char>::append(char const*)":                                                       Library,
		"<alloc::string::String as core::clone::Clone>::clone":                                                    Library,
		"hashbrown::raw::RawTable<T,A>::reserve_rehash":                                                           Library,
		"<game::Level as core::clone::Clone>::clone":                                                              Own,
		"std::__2::vector<int> Level::collect<int>(std::__2::string)":                                             Own,
		"TextureCache::load(std::__2::string const&)":                                                             Own,
	} {
		if got := OriginOf(Function{Name: name, File: "game.wasm"}); got != want {
			t.Errorf("%s has the origin %d, want %d", name, got, want)
		}
	}
}
